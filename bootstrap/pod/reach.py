"""Tries each host:port on standard input, and prints which are open, refused or blocked."""

import errno
import socket
import sys
import threading


def attempt(address, verdicts):
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=3).close()
        verdicts[address] = "open"
    except socket.error as error:
        verdicts[address] = "refused" if error.errno == errno.ECONNREFUSED else "blocked"


def main():
    verdicts = {}
    addresses = sys.stdin.read().split()
    threads = [threading.Thread(target=attempt, args=(each, verdicts)) for each in addresses]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for address in addresses:
        print("%s %s" % (address, verdicts[address]))


if __name__ == "__main__":
    main()
