// The token. It is not a cookie, so the browser never sends it by itself, nor to another port of this machine.

const KEY = "tasuki-token";

let current = "";
try {
  current = sessionStorage.getItem(KEY) ?? "";
} catch {
  // Without storage, it lasts until a reload.
}

export const token = () => current;

export function setToken(value) {
  current = value;
  try {
    sessionStorage.setItem(KEY, value);
  } catch {
    // As above.
  }
}
