// The client for the console's JSON API.

const REQUEST_TIMEOUT_MS = 120_000;
const SIGN_OUT_TIMEOUT_MS = 4000;

// An HTTP error response. The `detail` of its `body` is a message, or FastAPI's list of validation errors.
export class ApiError extends Error {
  constructor(status, body) {
    super(typeof body.detail === "string" ? body.detail : (body.detail?.[0]?.msg ?? `the server answered ${status}`));
    Object.assign(this, { status, body });
  }
}

// A request that got no complete response.
export class ConnectionError extends Error {}

// Request `path` under api/ and return the parsed body. Throw ApiError or ConnectionError.
async function fetchJson(path, options) {
  const throwConnectionError = (cause) => {
    throw new ConnectionError(cause.name === "TimeoutError" ? "the server is not answering" : "the server cannot be reached", { cause });
  };
  const response = await fetch(`api/${path}`, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS), ...options }).catch(throwConnectionError);
  // A proxy's own error page is not JSON.
  if (!response.ok) throw new ApiError(response.status, await response.json().catch(() => ({})));
  return response.json().catch(throwConnectionError);
}

// Return the entries of `params` whose value is not null, undefined or "".
export const getNonEmptyEntries = (params) => Object.entries(params).filter(([, value]) => value != null && value !== "");
export const buildQuery = (params) => new URLSearchParams(getNonEmptyEntries(params));

export const getJson = (path, params = {}, options = {}) => fetchJson(`${path}?${buildQuery(params)}`, options);
export const postJson = (path, body, headers = {}) =>
  fetchJson(path, { method: "POST", headers: { "Content-Type": "application/json", ...headers }, body: JSON.stringify(body) });

// Send `token`, for which the server sets a session cookie.
export const signIn = (token) => postJson("session", {}, { Authorization: `Bearer ${encodeURIComponent(token.toWellFormed())}` });

// End the session. Status 401 means that it has already ended, which is a success.
export const signOut = () => fetchJson("session", { method: "DELETE", signal: AbortSignal.timeout(SIGN_OUT_TIMEOUT_MS) }).catch((error) => {
  if (error.status !== 401) throw error;
});
