def test_variables_stand_in_for_flags(cluster, workspace):
    (workspace / "in.csv").write_text("n,note\n-1,NA\n2,\n")
    process = cluster.spawn("run", "sums.py", TASUKI_INPUT="in.csv", TASUKI_KEEP_GOING="1", TASUKI_NULL="- NA")
    assert process.wait() == 1
    assert "negative: None" in process.log and "stopped" not in process.log
