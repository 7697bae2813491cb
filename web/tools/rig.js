// The real program and a real Chromium, for the tests, the benchmark and the screenshots.

import { spawn } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const DESKTOP = { width: 1360, height: 860 };
export const PHONE = { width: 390, height: 844 };

/**
 * `cargo build` puts the programs in the default folder.
 * @param {string} name
 */
export const program = (name) => join(process.env.VME_PROGRAMS ?? join(ROOT, "target/debug"), name);

export function launchBrowser() {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  if (!executablePath) throw new Error("install chromium, or name it in the variable CHROMIUM");
  return chromium.launch({ executablePath });
}

/** `vme serve` or `vme demo`, in a folder of its own. */
export class Server {
  folder = mkdtempSync(join(tmpdir(), "vme-web-"));
  link = "";
  origin = "";
  token = "";
  /** @type {import("node:child_process").ChildProcess | undefined} */
  #process;
  /** @type {AsyncIterator<string> | undefined} */
  #lines;

  /** @param {string[]} command */
  async start(...command) {
    const child = spawn(program("vme"), command, { cwd: this.folder, stdio: ["ignore", "pipe", "inherit"] });
    [this.#process, this.#lines] = [child, createInterface(child.stdout)[Symbol.asyncIterator]()];
    const first = await this.printed(/(http:\S+)(?: .* is in (.*)\))?/);
    [this.link, this.origin] = [first[1], new URL(first[1]).origin];
    this.token = readFileSync(first[2] ?? join(this.folder, "vme-data/operator.token"), "utf8").trim();
    return this;
  }

  /**
   * Starts it on a simulated clock, and after a stop on its earlier port.
   * @param {string} time
   */
  serve(time) {
    const http = this.origin ? new URL(this.origin).host : "127.0.0.1:0";
    return this.start(
      "serve",
      "--http",
      http,
      "--https",
      "127.0.0.1:0",
      "--xmpp",
      "127.0.0.1:0",
      "--simulated-time",
      time,
    );
  }

  /** @param {RegExp} pattern */
  async printed(pattern) {
    for (let line = await this.#lines?.next(); line && !line.done; line = await this.#lines?.next()) {
      const match = pattern.exec(line.value);
      if (match) return match;
    }
    throw new Error(`vme ended before it printed ${pattern}`);
  }

  /**
   * As the operator.
   * @param {string} method
   * @param {string} path
   * @param {string | object} [content]
   * @returns {Promise<any>}
   */
  async call(method, path, content) {
    const body = typeof content === "string" ? content : JSON.stringify(content);
    const response = await fetch(this.origin + path, {
      method,
      body,
      headers: { authorization: `Bearer ${this.token}` },
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${text}`);
    return text && JSON.parse(text);
  }

  /** @param {string} name */
  async linkFor(name) {
    return /** @type {string} */ ((await this.call("POST", `/authorization/links?owner=${name}`)).link);
  }

  /** @param {NodeJS.Signals} signal */
  async stop(signal = "SIGINT") {
    const child = this.#process;
    if (child?.kill(signal)) await new Promise((resolve) => child.once("exit", resolve));
  }

  async remove() {
    await this.stop();
    rmSync(this.folder, { recursive: true });
  }
}

/**
 * Goes to a page of the dashboard, and waits until it is shown.
 * @param {import("playwright-core").Page} page
 * @param {string} route
 */
export async function visit(page, route) {
  await page.evaluate(async (hash) => {
    if (location.hash === hash) return;
    location.hash = hash;
    await new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
  }, `#/${route}`);
  await page.waitForFunction(() => document.querySelector("#app:not([aria-busy]) h1"));
}
