/** Where a client or a host connects, and with what. Options and `TASUKI_*` variables meet here and nowhere else. */

import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { BlockList, isIPv6 } from "node:net";
import { createSecureContext, type SecureContext } from "node:tls";
import { misconfigured, TasukiError } from "./errors.js";

export const DEFAULT_ADDRESS = "127.0.0.1:7411";

/** One that is absent comes from its variable, such as `TASUKI_CLIENT_CERT`. An empty one is not used. */
export interface TargetOptions {
  /** `host:port`, or several with commas between. Default: `TASUKI_CONTROLLER`, else `127.0.0.1:7411`. */
  controller?: string | undefined;
  token?: string | undefined;
  tokenFile?: string | undefined;
  /** The path of a PEM file, as are `clientCert` and `clientKey`. */
  ca?: string | undefined;
  clientCert?: string | undefined;
  clientKey?: string | undefined;
}

export interface Target {
  /** As it was given. */
  readonly address: string;
  readonly addresses: readonly string[];
  /** For one controller, unless that is no address. A map that names a loopback one cannot switch TLS off. */
  at(address: string): Endpoint | undefined;
}

export interface Endpoint {
  readonly address: string;
  readonly host: string;
  readonly port: number;
  /** Always there beyond loopback, so that no token ever crosses a network in clear text. */
  readonly tls: SecureContext | undefined;
  /** A function, so that neither `inspect` nor `JSON.stringify` shows it. Empty if there is none. */
  token(): string;
}

// What RFC 6750 allows in a bearer token.
const TOKEN = /^[A-Za-z0-9._~+/=-]{1,1024}$/;
const AUTHORITY = /^(?:\[([0-9a-f:.]+)\]|([\w.-]+)):([0-9]{1,5})$/i;

const loopback = new BlockList();
loopback.addSubnet("127.0.0.0", 8);
loopback.addAddress("::1", "ipv6");

export function resolveTarget(options: TargetOptions = {}): Target {
  const { env } = process;
  for (const name of ["controller", "token"] as const) {
    if (options[name] === undefined || typeof options[name] === "string") continue;
    const form = name === "token" ? "" : `: host:port, or several with commas between`;
    throw new TasukiError("request.invalid", `the option ${name} must be a string${form}.`);
  }
  const address = options.controller || env.TASUKI_CONTROLLER || DEFAULT_ADDRESS;
  const addresses = [...new Set(address.split(",").map((each) => each.trim()))].filter(Boolean);
  const hosts = addresses.map((each) => split(each)?.host ?? "");
  if (!hosts.length || hosts.includes("")) {
    // It is not quoted, since a URL may hold a password.
    throw new TasukiError("request.invalid", `give the controller's address as host:port, like ${DEFAULT_ADDRESS}.`);
  }
  const isTokenGiven = options.token !== undefined || options.tokenFile !== undefined;
  const token = isTokenGiven
    ? readToken(options.token, options.tokenFile)
    : readToken(env.TASUKI_TOKEN, env.TASUKI_TOKEN_FILE);
  const ca = options.ca ?? env.TASUKI_CA;
  const cert = options.clientCert ?? env.TASUKI_CLIENT_CERT;
  const key = options.clientKey ?? env.TASUKI_CLIENT_KEY;
  if (!cert !== !key) {
    throw misconfigured("give both a client certificate and its key: TASUKI_CLIENT_CERT and TASUKI_CLIENT_KEY.");
  }
  const forAll = ca || cert || !hosts.every(isLoopback) ? tlsContext(ca, cert, key) : undefined;
  const at = (address: string) => {
    const parts = split(address);
    const tls = forAll ?? (parts && !isLoopback(parts.host) ? tlsContext() : undefined);
    return parts && { address, ...parts, tls, token: () => token };
  };
  return { address, addresses, at };
}

function split(address: string): { host: string; port: number } | undefined {
  const match = AUTHORITY.exec(address);
  const [host, port] = [match?.[1] ?? match?.[2], Number(match?.[3])];
  return host && port <= 65535 ? { host, port } : undefined;
}

/** Judges by spelling alone: what a name resolves to can change. */
function isLoopback(host: string): boolean {
  return host.toLowerCase() === "localhost" || loopback.check(host, isIPv6(host) ? "ipv6" : "ipv4");
}

function readToken(given = "", file = ""): string {
  if (given && file) {
    throw misconfigured("there is both a token and a token file. Unset TASUKI_TOKEN or TASUKI_TOKEN_FILE.");
  }
  let token = given;
  try {
    token = file ? readFileSync(file, "utf8") : given;
  } catch (error) {
    // Its name is left out, in case it is the token itself.
    throw misconfigured(`cannot read the token file: ${codeOf(error)}. Check TASUKI_TOKEN_FILE.`);
  }
  if ((given || file) && !TOKEN.test(token.trim())) {
    throw misconfigured("the token is not one word of ASCII. Give just what `tasuki token create` printed.");
  }
  return token.trim();
}

/** gRPC would take a bad file for a controller that is down. */
function tlsContext(caFile?: string, certFile?: string, keyFile?: string): SecureContext {
  const certificate = (pem: Buffer) => {
    // Node takes a file with no certificate for an empty list of CAs.
    new X509Certificate(pem.toString());
    return pem;
  };
  const ca = caFile ? load("the CA", caFile, certificate) : undefined;
  if (!certFile || !keyFile) return createSecureContext({ ca });
  const cert = load("the certificate", certFile, certificate);
  const advice = ` It must be that of ${certFile}, with no passphrase.`;
  return load("the key", keyFile, (key) => createSecureContext({ ca, cert, key }), advice);
}

function load<T>(thing: string, path: string, parse: (pem: Buffer) => T, advice = ""): T {
  if (String(path).includes("-----BEGIN")) {
    throw misconfigured(`${thing} is given as PEM text. Give the path of a file that holds it.`);
  }
  try {
    return parse(readFileSync(path));
  } catch (error) {
    const cause = "syscall" in (error as Error) ? codeOf(error) : "it is not the PEM file that is needed";
    throw misconfigured(`cannot use ${thing} ${path}: ${cause}.${advice}`);
  }
}

function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException).code;
}
