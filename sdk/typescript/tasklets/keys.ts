/** A key as it is stored, or undefined if this is not a key. */
export function spell(key: unknown): string | undefined {
  if (typeof key === "string") return key.isWellFormed() ? key : undefined;
  return typeof key === "bigint" || Number.isSafeInteger(key) ? `${key}` : undefined;
}
