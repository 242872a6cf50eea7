"""From Python 3.14, annotations may name what is not defined yet, or ever, without quotes."""

import sys

import pytest

from support.cluster import output_of

SCRIPT = """
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict

from tasuki import App, Next, Relay, RunningTask, State, Task, Tasklet, change, phase
from tasuki_testkit import SyncHarness

if TYPE_CHECKING:
    from tasuki import Ctx


class Forest(State):
    trees: list[Tree] = []
    label: int | Label | None = None

    @change
    def planted(self, tree: Tree) -> Forest:
        self.trees.append(tree)
        self.label = {"kind": tree.kind}


@dataclass
class Tree:
    kind: str
    branches: list[Tree]


class Label(TypedDict):
    kind: str


class Plant(Tasklet, name="plant", key_by="kind"):
    def run(self, input: Tree, state: Forest, ctx: Ctx) -> None:
        state.planted(input)
        ctx.emit(state.trees[0].branches[0].kind)

    def init_state(self, key: str) -> Forest:
        return Forest()


@dataclass
class Grow: ...


class Water(Task[Tree, Grow, str], name="water"):
    def initial(self, input: Tree, ctx: Ctx | None = None) -> Grow:
        return Grow()

    @phase
    def grow(self, task: RunningTask[Tree, Grow]) -> Next | Ctx:
        return Next.complete(task.input.branches[0].kind)


with SyncHarness(App(Relay.flow("forest", Plant()), Water())) as harness:
    oak = Tree("oak", [Tree("twig", [])])
    print(harness.call("forest", oak), harness.execute(Water, oak).result)
    harness.crash()
    print(harness.state("forest", "plant", "oak")["label"])
"""


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once before Python 3.14")
def test_they_work_as_quoted_ones_do(tmp_path):
    (tmp_path / "forest.py").write_text(SCRIPT)
    assert output_of(sys.executable, tmp_path / "forest.py") == "['twig'] twig\n{'kind': 'oak'}\n"
