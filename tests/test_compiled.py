from innocap.compiled import compiled


def test_a_loop_compiles_where_nothing_can_be_cached():
    """numba refuses to cache code that has no file, as it does where no folder can be written."""
    assert compiled(eval("lambda x: 2 * x"))(21) == 42
