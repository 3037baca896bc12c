// Calls the admin API, with the token that this tab was given.

const TOKEN_KEY = "idlegate-token";
const ANSWER_TIMEOUT_MS = 15000;

export class ApiError extends Error {
  /** @param {number} status @param {string} cause */
  constructor(status, cause) {
    super(cause);
    this.status = status;
  }
}

/** @param {unknown} error @param {number} status */
export function hasStatus(error, status) {
  return error instanceof ApiError && error.status === status;
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN_KEY) !== null;
}

/** @param {string} token */
export function setToken(token) {
  sessionStorage.setItem(TOKEN_KEY, token);
}

/**
 * Rejects with an ApiError unless the answer is a success. Paths are relative, so that the page
 * also works under a proxy's prefix.
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function call(path, options = {}) {
  const headers = new Headers(options.headers);
  if (hasToken()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`);
  const patience = new AbortController();
  setTimeout(() => patience.abort(), ANSWER_TIMEOUT_MS);
  const response = await fetch(path, { signal: patience.signal, ...options, headers });
  if (!response.ok) throw new ApiError(response.status, (await response.json()).error);
  return response;
}

/** @param {number} milliseconds */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
