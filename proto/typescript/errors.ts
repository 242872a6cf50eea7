/** A failure with a stable dotted `code` and a `message` that says what to do. */
export class TasukiError extends Error {
  override name = "TasukiError";
  readonly code: string;

  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}
