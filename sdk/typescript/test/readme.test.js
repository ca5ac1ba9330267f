import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";

import { installed } from "./shared.js";

const examples = [...installed("README.md").matchAll(/^```js\n([^]*?)^```/gm)].map(([, code]) => code);

/** Runs a program of a user's who has set only the key. It must end by itself. */
async function output(code) {
  const options = { env: { ...process.env, KVITTO_URL: undefined }, timeout: 120_000 };
  return (await promisify(execFile)(process.execPath, ["--input-type=module", "--eval", code], options)).stdout;
}

test("the README's first example", async () => {
  assert.equal(examples.length, 2);
  assert.equal(await output(examples[0]), "0 42\n\n1\n2\n3\ntrue\n");
});

test("the README's agent, with a mock in the default model's place", async () => {
  const mock = `
    import { setDefaultModelProvider, setTracingDisabled } from "@openai/agents";
    import { scripted } from "./test/model.js";
    setTracingDisabled(true);
    setDefaultModelProvider({ getModel: () => scripted([["sandbox_exec", { command: "seq 7919 | factor | awk 'NF == 2' | sed -n 1000p" }]]) });
  `;
  assert.match(await output(mock + examples[1]), /exit code 0.*output:\\n7919: 7919/);
});

test("a program that leaves a command unread still ends", async () => {
  const code = `
    import { Kvitto } from "kvitto";
    const sandbox = await new Kvitto().create();
    for await (const { data } of await sandbox.start("echo up; sleep 600")) {
      process.stdout.write(data);
      break;
    }
    await sandbox.destroy();
  `;
  assert.equal(await output(code), "up\n");
});

test("the package depends on nothing", () => {
  assert.equal(JSON.parse(installed("package.json")).dependencies, undefined);
});
