import subprocess
import sys

WRITER = """
import errno, resource, sys
import numpy as np
from vcap_lib.base.arrays import create_hdf5

for limit in range(0, 60_000, 1_500):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        with create_hdf5(sys.argv[1]) as file:
            for number in range(20):
                file[f"{number}/vectors"] = np.ones(300)
    except OSError as error:
        assert (error.errno, error.filename) == (errno.EFBIG, sys.argv[1])
    else:
        sys.exit(f"no error at {limit} bytes")
"""


def test_a_disk_that_fills_anywhere_in_an_hdf5_file_gives_an_error_and_no_crash(tmp_path):
    finished = subprocess.run([sys.executable, "-c", WRITER, tmp_path / "a.h5"], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
