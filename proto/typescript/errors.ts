/** A failure with a stable dotted `code` and a `message` that says what to do. */
export class TasukiError extends Error {
  override name = "TasukiError";
  readonly code: string;

  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** For a token, a certificate or a file of them that cannot be used. The message must quote no secret. */
export function misconfigured(message: string): TasukiError {
  return new TasukiError("access.misconfigured", message);
}
