"""Runs a command under a container's seccomp profile. Usage: seccomp.py PROFILE COMMAND..."""

import ctypes
import errno
import json
import os
import sys

ALLOW, ERRNO, MASKED_EQ = 0x7FFF0000, 0x00050000, 7


class Comparison(ctypes.Structure):
    _fields_ = [
        ("index", ctypes.c_uint),
        ("op", ctypes.c_int),
        ("value", ctypes.c_uint64),
        ("valueTwo", ctypes.c_uint64),
    ]


def main(path, *command):
    with open(path) as file:
        profile = json.load(file)
    assert profile["defaultAction"] == "SCMP_ACT_ERRNO"
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    # As older engines do, whatever the profile asks for.
    context = ctypes.c_void_p(library.seccomp_init(ERRNO | errno.EPERM))
    for rule in profile["syscalls"]:
        action = ALLOW if rule["action"] == "SCMP_ACT_ALLOW" else ERRNO | rule["errnoRet"]
        tests = [
            Comparison(**each | {"op": {"SCMP_CMP_MASKED_EQ": MASKED_EQ}[each["op"]]})
            for each in rule.get("args", [])
        ]
        for name in rule["names"]:
            number = library.seccomp_syscall_resolve_name(name.encode())
            assert number != -1, f"{name} is no system call"
            array = (Comparison * len(tests))(*tests)
            assert library.seccomp_rule_add_array(context, action, number, len(tests), array) == 0
    assert library.seccomp_load(context) == 0
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
