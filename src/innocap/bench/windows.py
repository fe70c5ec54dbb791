"""Hear that Windows is about to end this process: a closed console, a log-off or a shutdown."""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from ctypes import wintypes

assert sys.platform == "win32"

_CTRL_CLOSE, _CTRL_LOGOFF, _CTRL_SHUTDOWN = 2, 5, 6
_WM_QUIT, _WM_ENDSESSION = 0x12, 0x16
_GWLP_WNDPROC = -4
_MESSAGE = (wintypes.HWND, wintypes.UINT, wintypes.WPARAM, wintypes.LPARAM)
_ConsoleHandler = ctypes.WINFUNCTYPE(wintypes.BOOL, wintypes.DWORD)
_WindowProcedure = ctypes.WINFUNCTYPE(wintypes.LPARAM, *_MESSAGE)

# Libraries of our own, so that these types are not imposed on other users of ctypes.
_kernel, _user = ctypes.WinDLL("kernel32"), ctypes.WinDLL("user32")
_user.CreateWindowExW.restype = wintypes.HWND
_user.DefWindowProcW.argtypes, _user.DefWindowProcW.restype = _MESSAGE, wintypes.LPARAM
_user.SetWindowLongPtrW.argtypes = (wintypes.HWND, ctypes.c_int, _WindowProcedure)
_user.DestroyWindow.argtypes = (wintypes.HWND,)


@contextmanager
def before_session_ends(action: Callable[[], None]) -> Iterator[None]:
    """Call `action` on another thread, if the process is about to be ended within this block."""

    def on_console_event(event: int) -> bool:
        if event in (_CTRL_CLOSE, _CTRL_LOGOFF, _CTRL_SHUTDOWN):
            action()
        return False  # Let the next handler, Python's or the system's, have it too.

    handler = _ConsoleHandler(on_console_event)
    ready: Future[None] = Future()
    thread = threading.Thread(target=_keep_window, args=(action, ready), daemon=True)
    thread.start()
    ready.result()
    _kernel.SetConsoleCtrlHandler(handler, True)
    try:
        yield
    finally:
        _user.PostThreadMessageW(thread.ident, _WM_QUIT, 0, 0)
        _kernel.SetConsoleCtrlHandler(handler, False)


def _keep_window(action: Callable[[], None], ready: Future[None]) -> None:
    """A process that has loaded user32, as Python has, hears of a log-off only through a window."""

    def on_message(window: int, message: int, ending: int, detail: int) -> int:
        if message == _WM_ENDSESSION and ending:
            action()
        return int(_user.DefWindowProcW(window, message, ending, detail))

    procedure = _WindowProcedure(on_message)
    try:
        window = _user.CreateWindowExW(
            0, "STATIC", "innocap", 0, 0, 0, 0, 0, None, None, None, None
        )
        _user.SetWindowLongPtrW(window, _GWLP_WNDPROC, procedure)
    finally:
        ready.set_result(None)
    message = wintypes.MSG()
    while _user.GetMessageW(ctypes.byref(message), None, 0, 0) > 0:
        _user.DispatchMessageW(ctypes.byref(message))
    _user.DestroyWindow(window)
