// Calls the controller. In its answers, 64-bit integers are strings and bytes are base64.

import { token } from "./token.js";

export const UNREACHABLE = "controller.unreachable";

export const failure = (code, message) => Object.assign(new Error(message), { code });

export async function rpc(method, request = {}, seconds = 10) {
  let response, body;
  try {
    response = await fetch(`v1/rpc/${method}`, {
      method: "POST",
      headers: { "Content-Type": "application/json", ...(token() && { Authorization: `Bearer ${token()}` }) },
      body: JSON.stringify(request),
      signal: AbortSignal.timeout(seconds * 1000),
    });
    body = await response.json();
  } catch (error) {
    if (error.name === "TimeoutError" && method !== "GetStatus") {
      throw failure("request.timeout", `No answer came in ${seconds} s. That cancels nothing: it may yet take effect.`);
    }
    throw failure(UNREACHABLE, "The controller did not answer. The request may or may not have reached it.");
  }
  if (body.code === "controller.unavailable") throw failure(UNREACHABLE, body.message);
  if (!response.ok) throw failure(body.code ?? `http.${response.status}`, body.message ?? response.statusText);
  return body;
}

/** Fills a page from a listing whose own pages may be short, or empty, though there are more. */
export async function gather(method, request, field) {
  const rows = [];
  let next = request.after;
  for (let asked = 0; asked < 5 && rows.length < request.limit; asked++) {
    const page = await rpc(method, { ...request, after: next, limit: request.limit - rows.length });
    rows.push(...(page[field] ?? []));
    next = page.next || undefined;
    if (!next) break;
  }
  return { rows, next };
}

export const decode = (base64 = "") => new TextDecoder().decode(Uint8Array.from(atob(base64), (c) => c.charCodeAt(0)));

/** Random, in base64. */
export const nonce = () => btoa(String.fromCharCode(...crypto.getRandomValues(new Uint8Array(15))));
