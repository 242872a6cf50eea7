/**
 * A snapshot is a state with the outline of the initial state that it grew from. Comparing outlines tells a field
 * that the code has gained or lost from one that a change has removed or added.
 */

import { TasukiError } from "../../../proto/typescript/errors.js";
import { stepTo } from "../values.js";
import { read, write } from "./codec.js";
import { type Fields, kindOf, named, setField } from "./kinds.js";

type Outline = Map<string, Outline>;

const isFields = (value: unknown): value is Fields => kindOf(value) === "object";

function outlineOf(value: unknown): Outline {
  return new Map(isFields(value) ? Object.entries(value).map(([name, part]) => [name, outlineOf(part)]) : []);
}

export function writeSnapshot(state: Fields, initial: Fields): string {
  try {
    return `[${write(state)},${write(outlineOf(initial))}]`;
  } catch (error) {
    throw named(error, "state");
  }
}

export function readSnapshot(text: string): { state: Fields; outline: Outline } {
  const [state, outline] = read(text) as [Fields, Outline];
  return { state, outline };
}

/** The state of a snapshot at today's schema version, with the fields that have been added since. */
export function resumed(text: string, initial: Fields): Fields {
  const { state, outline } = readSnapshot(text);
  for (const name of outline.keys()) {
    if (!Object.hasOwn(initial, name)) {
      throw unreadable(`it has the field state${stepTo(name)}, which the initial state no longer has`, MIGRATE);
    }
  }
  addNewFields(state, outline, initial);
  return state;
}

function addNewFields(state: Fields, outline: Outline, initial: Fields): void {
  for (const [name, value] of Object.entries(initial)) {
    const [known, part] = [outline.get(name), state[name]];
    if (!Object.hasOwn(state, name)) {
      if (!known) setField(state, name, value);
    } else if (known && isFields(value) && isFields(part)) addNewFields(part, known, value);
  }
}

/** A seed's or a migration's fields over the initial state's. Each must be of the same sort as the one it replaces. */
export function completed(data: unknown, initial: Fields, source: string): Fields {
  const advice = source === "seed" ? "Correct the seed, or give the state a fromJson." : "Correct the migration.";
  if (!isFields(data)) throw unreadable(`the ${source} is ${sortOf(data)}, not an object`, advice);
  for (const [name, value] of Object.entries(data)) {
    const usual = Object.hasOwn(initial, name) ? initial[name] : undefined;
    if (!Object.hasOwn(initial, name) && Object.keys(initial).length) {
      throw unreadable(`the ${source} has the field state${stepTo(name)}, which the initial state lacks`, advice);
    }
    if (usual != null && value !== null && sortOf(value) !== sortOf(usual)) {
      throw unreadable(
        `the ${source}'s state${stepTo(name)} is of type ${sortOf(value)}, not ${sortOf(usual)}`,
        advice,
      );
    }
  }
  return { ...initial, ...data };
}

function sortOf(value: unknown): string {
  const kind = kindOf(value);
  return value === null ? "null" : kind === "primitive" ? typeof value : kind;
}

const MIGRATE = "Put it back, or raise schemaVersion and migrate.";

function unreadable(fact: string, advice: string): TasukiError {
  return new TasukiError("state.unreadable", `${fact}. ${advice}`);
}
