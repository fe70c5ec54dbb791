from tests.store.kills import survive


def test_a_killed_run_loses_nothing_and_resumes_to_its_end(tmp_path):
    overrides = {"symbols": 100, "inputs": 12, "trials": 2, "interleave": "true"}
    kills, _ = survive(tmp_path / "run.zarr", overrides, delays=[0, 0.3])
    assert kills >= 1
