"""What the kernels take from Numba's internals. A failure here names what a new Numba changed."""

import numba
import numpy as np
import pytest
from numba.core import cgutils, codegen
from numba.core.compiler_lock import global_compiler_lock


def test_the_option_nrt_still_turns_off_allocation():
    assert numba.njit(lambda array: array[1:][0], _nrt=False)(np.arange(3.0)) == 1
    with pytest.raises(Exception, match="NRT"):
        numba.njit(lambda: np.empty(3)[0], _nrt=False)()


def test_the_compiler_lock_can_still_be_taken():
    global_compiler_lock.acquire()
    assert global_compiler_lock.is_locked()
    global_compiler_lock.release()


def test_the_code_generator_still_has_what_the_vector_type_needs():
    assert isinstance(codegen.get_host_cpu_features(), str)
    assert callable(cgutils.get_or_insert_function)
