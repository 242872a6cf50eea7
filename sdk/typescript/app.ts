/** Everything that one host runs. */

import { create } from "@bufbuild/protobuf";
import { type Hello, HelloSchema } from "../../proto/typescript/v1/host_pb.js";
import { invalidSetting } from "./options.js";
import { Relay } from "./relay.js";
import { Tasklet } from "./tasklets/tasklet.js";
import { Task } from "./tasks/task.js";
import { shown } from "./texts.js";

export type Part = Relay | Task | Tasklet;

/** A host's registration, and the definition behind each tasklet and kind in it. */
export interface Registration {
  hello: Hello;
  tasklets: Tasklet[];
  tasks: Task[];
}

export class App {
  constructor(readonly parts: readonly Part[]) {
    const odd = parts.findIndex((part) => !(part instanceof Relay || part instanceof Task || part instanceof Tasklet));
    if (odd < 0) return;
    throw invalidSetting(
      "the app",
      `it takes relays, tasks and tasklets as separate arguments, not ${shown(parts[odd])}`,
    );
  }

  /** `slots` is the most tasks of one kind that the host will hold. */
  describe(name: string, slots?: number): Registration {
    const tasklets: Tasklet[] = [];
    const handlerOf = (tasklet: Tasklet) =>
      tasklets.includes(tasklet) ? tasklets.indexOf(tasklet) : tasklets.push(tasklet) - 1;
    const relays = this.parts.filter((part) => part instanceof Relay).map((relay) => relay.describe(handlerOf));
    for (const part of this.parts) if (part instanceof Tasklet) handlerOf(part);
    const tasks = this.parts.filter((part) => part instanceof Task);
    const kinds = tasks.map(({ spec }) => ({ ...spec, slots }));
    const hello = create(HelloSchema, { name, relays, kinds, tasklets: tasklets.map(({ spec }) => spec) });
    return { hello, tasklets, tasks };
  }
}

/** Takes relays, tasks, and tasklets that serve other hosts' `remote` nodes. */
export function app(...parts: Part[]): App {
  return new App(parts);
}
