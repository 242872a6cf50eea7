/** What both a Cell and a task's commit can do to tasks, as the controller is told it. */

import { create } from "@bufbuild/protobuf";
import { TasukiError } from "../../../proto/typescript/errors.js";
import { type Act, ActKind, ActSchema } from "../../../proto/typescript/v1/task_pb.js";
import { checkOptionNames } from "../options.js";
import { validate } from "../schemas.js";
import { checkedText, OWN_CONVERSATION, optionalText, shown } from "../texts.js";
import { decode, encode } from "../values.js";
import { Task } from "./task.js";

/** From a task's definition or its name: the name, the version or zero, and the input as JSON. */
export function prepareStart(kind: Task | string, input: unknown): Pick<Act, "name" | "version" | "value"> {
  const value = encode(input ?? null, "a task's input");
  if (typeof kind === "string") return { name: checkedText(kind, "a task's kind"), version: 0, value };
  if (!(kind instanceof Task)) {
    throw new TasukiError("request.invalid", `a kind is what task() gave, or its name, not ${shown(kind)}.`);
  }
  if (kind.options.input)
    validate(kind.options.input, decode(value), `the input of task '${kind.name}'`, "input.invalid");
  return { name: kind.name, version: kind.spec.version, value };
}

export interface StartOptions {
  id: string;
  background?: boolean | undefined;
  /** Only a Cell gives one. */
  conversation?: string | undefined;
}

/** A task that its conversation owns; or with `ActKind.SPAWN`, a child. */
export function start(kind: Task | string, input: unknown, options: StartOptions, as = ActKind.START): Act {
  return create(ActSchema, {
    kind: as,
    ...prepareStart(kind, input),
    id: checkedText(options.id, "a task's id"),
    background: Boolean(options.background),
    conversation: optionalText(options.conversation, "a conversation", OWN_CONVERSATION),
  });
}

export function signal(id: string, name: string, payload: unknown, options?: { dedupeId?: string }): Act {
  checkOptionNames("signal", options, ["dedupeId"]);
  return create(ActSchema, {
    kind: ActKind.SIGNAL,
    id: checkedText(id, "a task's id"),
    name: checkedText(name, "a signal's name"),
    value: encode(payload ?? null, "a signal's payload"),
    dedupeId: optionalText(options?.dedupeId, "a dedupeId"),
  });
}

export function abort(id: string): Act {
  return create(ActSchema, { kind: ActKind.ABORT, id: checkedText(id, "a task's id") });
}
