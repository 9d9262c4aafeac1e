"""Arrays, whoever owns them, and the order of the work on them.

intake.py describes any array as a View. Each piece of work then gets a stream from stream_choice.py, and
is queued by ordering.py. torch_reuse.py and cupy_reuse.py make it safe to drop an array in flight.
"""
