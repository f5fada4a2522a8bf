"""What runs in the supervisor's pod: the same controller, with no terminal and no laptop.

It may import only the standard library, urllib3 and websocket-client.
"""
