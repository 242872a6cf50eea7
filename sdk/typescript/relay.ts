/** Builds a relay's graph. The controller judges it when a host registers. */

import { clone, create } from "@bufbuild/protobuf";
import {
  type Edge,
  EdgeSchema,
  type Relay as Graph,
  NodeSchema,
  OutputSchema,
  RelaySchema,
} from "../../proto/typescript/v1/topology_pb.js";
import { bigintOf, COUNT, checkOptions, invalidSetting, LARGE_COUNT, NUMBER, OBJECT, TEXT } from "./options.js";
import { Tasklet } from "./tasklets/tasklet.js";
import { shown } from "./texts.js";

export interface FlowOptions {
  name: string;
  /** A higher version replaces a graph that hosts still serve. Default: 0. */
  version?: number;
  /** Senders wait while an instance has more unsettled input than this. Default: 8 GiB. */
  maxBacklogBytes?: number;
}

export interface StepsOptions extends FlowOptions {
  /** A run that has not completed by then is undone. */
  deadlineSeconds?: number;
  /** How long a run is kept after it ends. Default: 7 days. */
  retentionSeconds?: number;
}

const FLOW_RULES = { name: TEXT, version: COUNT, maxBacklogBytes: LARGE_COUNT };
const STEPS_RULES = { ...FLOW_RULES, deadlineSeconds: NUMBER, retentionSeconds: NUMBER };

/** Stands for a tasklet that another host serves. */
export class Remote {
  /** Keeps other things that have a name from passing for one. */
  declare private readonly remote: true;

  constructor(readonly name: string) {
    checkOptions("a remote tasklet", { name }, { name: TEXT }, ["name"]);
  }
}

/** The values that a node emits on one port. */
export class Port {
  constructor(
    readonly node: RelayNode,
    readonly name: string,
  ) {
    checkOptions("a port", { name }, { name: TEXT }, ["name"]);
  }
}

/** One placement of a tasklet. As a source of values, it means its port "out". */
export class RelayNode {
  constructor(
    readonly relay: Relay,
    readonly name: string,
  ) {}

  port(name: string): Port {
    return new Port(this, name);
  }
}

export type Sources = RelayNode | Port | readonly (RelayNode | Port)[];

/** An acyclic graph of tasklets. Make one with `flow` or `steps`. */
export class Relay {
  readonly name: string;
  readonly #graph: Graph;
  readonly #tasklets: (Tasklet | Remote)[] = [];

  constructor(steps: boolean, given: string | StepsOptions, chain: (Tasklet | Remote)[]) {
    const options = typeof given === "string" ? { name: given } : given;
    checkOptions(`relay ${shown(options?.name)}`, options, steps ? STEPS_RULES : FLOW_RULES, ["name"]);
    this.name = options.name;
    this.#graph = create(RelaySchema, { ...options, steps, maxBacklogBytes: bigintOf(options.maxBacklogBytes) });
    const last = chain.reduce<RelayNode | undefined>((after, tasklet) => this.add(tasklet, { after }), undefined);
    if (last) this.output("out", last);
  }

  /** Places a tasklet, under its own name by default. With no `after`, the relay's input feeds it. */
  add(tasklet: Tasklet | Remote, options: { after?: Sources | undefined; name?: string } = {}): RelayNode {
    if (!(tasklet instanceof Tasklet || tasklet instanceof Remote)) {
      throw invalidSetting(
        `relay ${shown(this.name)}`,
        `it takes what tasklet() or remote() gave, not ${shown(tasklet)}`,
      );
    }
    checkOptions(`the placement of ${shown(tasklet.name)}`, options, { after: OBJECT, name: TEXT });
    const { after, name = tasklet.name } = options;
    this.#graph.nodes.push(create(NodeSchema, { name, tasklet: tasklet.name, after: after && this.#edges(after) }));
    this.#tasklets.push(tasklet);
    return new RelayNode(this, name);
  }

  /** Keeps the values from `source` in a durable log, for 7 days by default. */
  output(name: string, source: Sources, options: { retentionSeconds?: number } = {}): this {
    checkOptions(`output ${shown(name)}`, { ...options, name }, { name: TEXT, retentionSeconds: NUMBER }, ["name"]);
    this.#graph.outputs.push(create(OutputSchema, { ...options, name, after: this.#edges(source) }));
    return this;
  }

  /** The graph as a host registers it. */
  describe(handlerOf: (tasklet: Tasklet) => number): Graph {
    const graph = clone(RelaySchema, this.#graph);
    for (const [index, node] of graph.nodes.entries()) {
      const tasklet = this.#tasklets[index];
      if (tasklet instanceof Tasklet) node.handler = handlerOf(tasklet);
    }
    return graph;
  }

  #edges(sources: Sources): Edge[] {
    const ports = [sources].flat().map((source) => (source instanceof RelayNode ? source.port("out") : source));
    if (!ports.length || !ports.every((port) => port instanceof Port && port.node.relay === this)) {
      const complaint = "a source must be what this relay's add() returned, one of its ports, or an array of those";
      throw invalidSetting(`relay ${shown(this.name)}`, complaint);
    }
    return ports.map((port) => create(EdgeSchema, { node: port.node.name, port: port.name }));
  }
}

/** A relay that streams. Tasklets given here form a chain from its input to its output "out". */
export function flow(name: string | FlowOptions, ...chain: (Tasklet | Remote)[]): Relay {
  return new Relay(false, name, chain);
}

/** A relay that runs each input as a saga, which completes or is undone. It is built like a flow. */
export function steps(name: string | StepsOptions, ...chain: (Tasklet | Remote)[]): Relay {
  return new Relay(true, name, chain);
}

/** Stands for the tasklet of this name on another host, in any language. */
export function remote(name: string): Remote {
  return new Remote(name);
}
