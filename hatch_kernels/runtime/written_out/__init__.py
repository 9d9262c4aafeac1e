"""The fast way: once a call has gone well, Python source is written for calls like it.

That source makes the general way's checks, but raises no error of its own: when a check fails, it hands the
call on, in the end to the general way. It holds only names made here, never any of the user's.

routes.py chains a launcher's functions. calls.py writes them, and repeats.py those of prepared launches.
replays.py queues their launches, and aftercare.py tells the arrays' owners. To read one, print
`Writer.lines` in `Writer.finish`.
"""
