/** Places an order that ships and one that is undone, under one trace. */

import { trace } from "@opentelemetry/api";
import { Client, unwrap } from "tasuki";
import "./tracing.js";

await using client = new Client();

await trace.getTracer("shop").startActiveSpan("visit", async (span) => {
  for (const country of ["JP", "AQ"]) {
    console.log(unwrap(await client.execute("checkout", { sku: "tea", customer: "c7", cents: 450, country })));
  }
  span.end();
});

console.log(await client.state("purchases", "reserve", "tea"), await client.state("purchases", "charge", "c7"));
