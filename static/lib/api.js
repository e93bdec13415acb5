// Calls to the REST API. Paths are relative to /api/v1/.

/** A refused or failed request. Its message is the server's `detail`. */
export class ApiError extends Error {
  /** @param {{detail: string, code: string} & Record<string, unknown>} problem */
  constructor(problem) {
    super(problem.detail);
    this.problem = problem;
  }
}

/**
 * The full address of an API path.
 * @param {string} path
 */
export const apiUrl = (path) => new URL(`api/v1/${path}`, document.baseURI).href;

/**
 * A path of these segments, each of which may be any name.
 * @param {...string} segments
 * @throws {Error} For `.` and `..`, which a browser would resolve, and so name something else.
 */
export function pathOf(...segments) {
  const dots = segments.find((segment) => /^\.\.?$/.test(segment));
  if (dots) throw new Error(`A browser cannot send the name "${dots}". Use curl --path-as-is.`);
  return segments.map(encodeURIComponent).join("/");
}

/**
 * Sends a request. A `Blob` goes as it is, and any other body as JSON.
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<any>} The reply's JSON, or else its bytes as a `Uint8Array`.
 * @throws {ApiError}
 */
export async function api(method, path, body) {
  const payload =
    body === undefined || body instanceof Blob
      ? { body }
      : { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const reply = await fetch(apiUrl(path), { method, ...payload }).catch(() => {
    throw new ApiError({ code: "unreachable", detail: "The server cannot be reached." });
  });
  const isJson = reply.headers.get("Content-Type")?.includes("json");
  if (reply.ok) return isJson ? reply.json() : new Uint8Array(await reply.arrayBuffer());
  throw new ApiError(isJson ? await reply.json() : { code: "http", detail: `The reply was HTTP ${reply.status}.` });
}

/**
 * What to show for something that was thrown.
 * @param {unknown} error
 */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * The same request as a shell command. A `File` is read from its name.
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 */
export function curlLine(method, path, body) {
  const words = ["curl", "-X", method, shellWord(apiUrl(path))];
  if ("needsToken" in document.documentElement.dataset) words.push("-H", '"Authorization: Bearer $SEGMENTRY_TOKEN"');
  if (body instanceof File) words.push("--data-binary", shellWord(`@${body.name}`));
  else if (body !== undefined)
    words.push("-H", "'Content-Type: application/json'", "-d", shellWord(JSON.stringify(body)));
  return words.join(" ");
}

/**
 * Quotes text for a POSIX shell, if it needs it.
 * @param {string} text
 */
export const shellWord = (text) => (/^[\w@%:=./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
