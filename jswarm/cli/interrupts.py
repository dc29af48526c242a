"""Ends the process as soon as Ctrl-C is pressed."""

import os
import signal
import socket
import threading

_SHOW_CURSOR = b"\x1b[?25h"


def exit_at_once(code: int) -> None:
    """Makes Ctrl-C exit with `code`, even while XLA is compiling or running a round.

    Python runs signal handlers only between bytecodes of the main thread, so another thread waits
    for the signal's byte instead. Nothing needs cleaning up: a run's folder survives any exit.
    """
    receiver, sender = socket.socketpair()
    sender.setblocking(False)

    def wait(sender: socket.socket) -> None:  # The argument keeps the socket open.
        while receiver.recv(1)[0] != signal.SIGINT:
            pass
        restore = _SHOW_CURSOR if os.isatty(2) else b""
        os.write(2, restore + b"\njswarm: Interrupted. The same command resumes.\n")
        os._exit(code)

    signal.set_wakeup_fd(sender.fileno())
    signal.signal(signal.SIGINT, lambda number, frame: None)
    threading.Thread(target=wait, args=(sender,), daemon=True).start()
