from tests.store.kills import survive


def test_a_killed_run_loses_nothing_and_resumes_to_its_end(tmp_path):
    overrides = {"symbols": 100, "inputs": 24, "trials": 2, "interleave": "true"}
    kills, kept = survive(tmp_path / "run.zarr", overrides, moments=[(1, 0), (16, 0)])
    assert kills == 2
    assert kept > 0
