/**
 * Finds out whether TLS is why a connection fails, since gRPC reports that as it does a controller that is down.
 * It makes a handshake of its own with the same address, and sends nothing over it.
 */

import { isIP } from "node:net";
import { connect } from "node:tls";
import type { Endpoint } from "./targets.js";

const HANDSHAKE_MS = 3000;

/** What is wrong and what to do, or `undefined` if TLS is not to blame. */
export function mismatch({ address, host, port, tls }: Endpoint): Promise<string | undefined> {
  const socket = connect({
    host,
    port,
    ALPNProtocols: ["h2"],
    // The verdict is read from `authorized` below.
    rejectUnauthorized: false,
    ...(tls && { secureContext: tls }),
    ...(!isIP(host) && { servername: host }),
  });
  return new Promise<string | undefined>((resolve) => {
    socket.unref().setTimeout(HANDSHAKE_MS, () => resolve(undefined));
    socket.on("error", ({ code }: NodeJS.ErrnoException) => {
      if (!tls || code !== "ERR_SSL_WRONG_VERSION_NUMBER") return;
      resolve(
        `${address} does not speak TLS. Start the controller with --tls-cert and --tls-key, or reach it by a ` +
          "loopback address, with no CA or client certificate.",
      );
    });
    let silence: string | undefined;
    socket.on("secureConnect", () => {
      if (!tls) {
        resolve(`${address} speaks TLS. Give the CA that signed its certificate, with --ca or TASUKI_CA.`);
      } else if (!socket.authorized) {
        resolve(
          `the certificate of ${address} is not trusted: ${socket.authorizationError}. Give the CA that signed it ` +
            "with --ca or TASUKI_CA, and use a name or address that it lists.",
        );
      }
      silence =
        `${address} hangs up after the TLS handshake, as a controller does that wants a client certificate. Give ` +
        "one that its --client-ca signed, with --client-cert and --client-key or TASUKI_CLIENT_CERT and " +
        "TASUKI_CLIENT_KEY.";
    });
    // A server of HTTP/2 speaks first. Under TLS 1.3, only that shows that it accepts us.
    socket.on("data", () => resolve(undefined));
    socket.on("close", () => resolve(silence));
  }).finally(() => socket.destroy());
}
