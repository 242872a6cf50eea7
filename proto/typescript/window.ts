/**
 * Holds a sender back while the controller has several of its messages still to read. Each costs it a turn, so small
 * ones would queue in the stream, where nothing can merge them. Held back, they leave as one.
 */

const UNREAD_MESSAGES = 3;

/** For one stream, whose first message has been sent. */
export class Window {
  #sent = 1;
  #heard = 0;

  get isFull(): boolean {
    return this.#heard > 0 && this.#sent - this.#heard >= UNREAD_MESSAGES;
  }

  /** Counts a message, and returns its `asksHeard`. */
  send(): boolean {
    this.#sent++;
    return this.isFull;
  }

  /** Takes the `heard` of a response, and returns whether that has made room. */
  hear(heard: bigint): boolean {
    const wasFull = this.isFull;
    this.#heard = Number(heard);
    return wasFull && !this.isFull;
  }
}
