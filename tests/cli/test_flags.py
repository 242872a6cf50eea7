import typer

from tasuki_cli.main import cli


def test_every_flag_has_a_variable_and_help():
    commands = typer.main.get_command(cli).commands.values()
    flags = [(command, each) for command in commands for each in command.params if each.param_type_name == "option"]
    assert flags
    for command, flag in flags:
        name = flag.opts[0].removeprefix("--").upper().replace("-", "_")
        assert flag.envvar in (f"TASUKI_{name}", f"TASUKI_{command.name.upper()}_{name}")
        assert flag.help


def test_variables_stand_in_for_flags(cluster, workspace):
    (workspace / "in.csv").write_text("n,note\n-1,NA\n2,\n")
    process = cluster.spawn("run", "sums.py", TASUKI_INPUT="in.csv", TASUKI_KEEP_GOING="1", TASUKI_NULL="- NA")
    assert process.wait() == 1
    assert "negative: None" in process.log and "stopped" not in process.log
