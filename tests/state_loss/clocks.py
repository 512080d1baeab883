"""Changes a server's wall clock, through clock_offset.c."""

import os
import struct


def restart_with_adjustable_clock(server):
    """Returns a function that sets the offset of the server's wall clock, in seconds."""
    offset_path = server.directory / "clock-offset"

    def set_clock_offset(offset_s):
        new_path = offset_path.with_suffix(".new")
        new_path.write_bytes(struct.pack("q", offset_s))
        new_path.rename(offset_path)

    server.process.kill()
    server.start(
        f"LD_PRELOAD={os.environ['CLOCK_OFFSET_LIBRARY']}", f"CLOCK_OFFSET_FILE={offset_path}"
    )
    return set_clock_offset
