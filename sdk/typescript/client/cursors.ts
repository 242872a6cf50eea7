/** Stores named readers' positions in the background, so that passing a record costs no round trip. */

import { ClientService } from "../../../proto/typescript/v1/client_pb.js";
import type { Connection } from "./connection.js";

export interface Cursor {
  relay: string;
  output: string;
  reader: string;
}

export class Cursors {
  readonly #unstored = new Map<Cursor, number>();
  #storing: Promise<unknown> = Promise.resolve();
  #isDue = false;

  constructor(private readonly connection: Connection) {}

  move(cursor: Cursor, offset: number): void {
    this.#unstored.set(cursor, offset);
    if (this.#isDue) return;
    this.#isDue = true;
    // A position that is not stored means that records are read again, and the next read reports the cause.
    setImmediate(() => this.store().catch(() => {}));
  }

  /** Resolves when every move so far is on disk. */
  store(): Promise<void> {
    const stored = this.#storing.then(async () => {
      this.#isDue = false;
      const moves = [...this.#unstored];
      this.#unstored.clear();
      for (const [cursor, offset] of moves) {
        await this.connection.ask(ClientService.method.moveCursor, { ...cursor, offset: BigInt(offset) });
      }
    });
    this.#storing = stored.catch(() => {});
    return stored;
  }
}
