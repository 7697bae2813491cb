// Calling the services. The cookie says who calls.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/** The server has answered, with an error. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {{detail?: string, errorMessage?: string, needs?: string, choices?: string[]}} problem
   */
  constructor(status, problem) {
    super(problem.detail ?? problem.errorMessage ?? `The server answered with status ${status}`);
    this.status = status;
    this.problem = problem;
  }
}

/** The server has not answered. */
export class Unreachable extends Error {}

/**
 * A template tag that makes each value one segment of a path.
 * @param {TemplateStringsArray} parts
 * @param {Array<string | number>} values
 */
export function path(parts, ...values) {
  const dots = values.find((value) => value === "." || value === "..");
  if (dots) throw new Error(`A browser cannot put the name "${dots}" into an address. Use the API for it`);
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/**
 * Leaves out what is null. An empty text stays, since that is the name of the whole grid.
 * @param {string} address
 * @param {Query} query
 */
export function withQuery(address, query) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  return given.length ? `${address}?${new URLSearchParams(given.map(([key, value]) => [key, `${value}`]))}` : address;
}

/**
 * @param {string} address
 * @param {RequestInit} request
 */
export async function exchange(address, request = {}) {
  const answer = async () => {
    const response = await fetch(address, request);
    return { response, text: await response.text() };
  };
  const { response, text } = await answer().catch((cause) => {
    throw new Unreachable("The server cannot be reached", { cause });
  });
  const json = response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : {};
  if (!response.ok) throw new Refusal(response.status, json);
  return { headers: response.headers, text, json };
}

/**
 * @param {string} method
 * @param {string} address
 * @param {Query} query
 * @param {object} [body] A file, or what is sent as JSON.
 * @param {RequestInit} [options]
 * @returns {Promise<any>}
 */
export async function call(method, address, query = {}, body = undefined, options = {}) {
  const request = { method, body: body instanceof Blob ? body : JSON.stringify(body), ...options };
  return (await exchange(withQuery(address, query), request)).json;
}

/**
 * @param {string} address
 * @param {Query} query
 * @param {number} seconds How long to wait.
 */
export function get(address, query = {}, seconds = 30) {
  return call("GET", address, query, undefined, { signal: AbortSignal.timeout(seconds * 1000) });
}
