import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = (path: string) => fileURLToPath(new URL(path, import.meta.url));

export default defineConfig({
  resolve: {
    alias: { "tasuki/host": source("host/typescript/index.ts"), tasuki: source("sdk/typescript/index.ts") },
  },
  test: { include: ["tests/typescript/**/*.test.ts"], testTimeout: 120_000, hookTimeout: 120_000 },
});
