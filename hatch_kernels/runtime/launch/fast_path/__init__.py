"""The fast path: once a call has succeeded, straight-line Python is generated for calls like it.

That source raises no error of its own. When a check fails it falls back, in the end to the reference path.
chains.py chains a launcher's functions. calls.py writes them, and prepared.py those of prepared launches.
choice.py picks each call's body, and replays.py queues the launches.
"""
