"""Make Python on Linux lack what it lacks on macOS. A new process finds this on its PYTHONPATH."""

import contextlib
import errno
import fcntl
import mmap
import multiprocessing
import os
import re
import resource
import sys

OPEN_FILES = 256
LINUX_ONLY = {
    os: r"sched_[gs]etaffinity|\w+xattr|posix_fa\w+|POSIX_FADV_\w+|fdatasync|copy_file_range|splice"
    r"|memfd_create|pidfd_open|eventfd\w*|pipe2|unshare|setns|O_(TMPFILE|DIRECT|PATH|NOATIME)",
    fcntl: r"F_[GS]ET(LEASE|SIG|PIPE_SZ)|F_NOTIFY",
    mmap: r"MAP_(POPULATE|STACK)|MADV_(\w*HUGEPAGE|REMOVE|DO\w*(FORK|DUMP))",
}
STAND_INS = {
    "os": {"process_cpu_count": os.cpu_count},
    "shutil": {"_copyxattr": lambda *_, **__: None, "_USE_CP_COPY_FILE_RANGE": False},
    "tempfile": {"_O_TMPFILE_WORKS": False},
}
"""What the standard library would have chosen, had those been absent when it was imported."""

is_active = False


def hide_proc_and_sys(path):
    """Hide them from omicwb alone, since libraries such as psutil have other ways on a Mac."""
    if is_active and str(path).startswith(("/proc/", "/sys/")):
        caller = sys._getframe(2)
        while caller and package_of(caller) in sys.stdlib_module_names:
            caller = caller.f_back
        if caller and package_of(caller) == "omicwb":
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


def audit(event, args):
    if event in ("open", "os.listdir", "os.scandir"):
        hide_proc_and_sys(args[0])


def stat(path, *, _real=os.stat, **options):
    """Stand in for `os.stat`, which is not audited."""
    hide_proc_and_sys(path)
    return _real(path, **options)


def package_of(frame):
    return frame.f_globals.get("__name__", "").partition(".")[0]


def begin():
    """Make the changes, and give a context that undoes them as it ends."""
    undo = contextlib.ExitStack()
    for module, pattern in LINUX_ONLY.items():
        for name in filter(re.compile(pattern).fullmatch, dir(module)):
            undo.callback(setattr, module, name, vars(module).pop(name))
    for module_name, values in STAND_INS.items():
        module = sys.modules.get(module_name)
        for name in values.keys() & dir(module):
            undo.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, values[name])

    undo.callback(setattr, os, "stat", os.stat)
    os.stat = stat

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    undo.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft, OPEN_FILES), hard))

    method = multiprocessing.get_start_method(allow_none=True)
    undo.callback(multiprocessing.set_start_method, method, force=True)
    multiprocessing.set_start_method("spawn", force=True)

    undo.callback(globals().update, is_active=is_active)
    globals().update(is_active=True)
    return undo


sys.addaudithook(audit)
for functions in os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks:
    functions.add(stat)
if __name__ == "sitecustomize":
    begin()
