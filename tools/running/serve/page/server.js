/** The answer to a request, which is given up after `seconds`. */
export function request(path, options = {}, seconds = 4) {
  // A page opened as user:token@host may not fetch addresses that inherit those credentials.
  const address = new URL(path, location.origin + location.pathname);
  const headers = { "X-Requested-With": "page" };
  return fetch(address, { headers, signal: AbortSignal.timeout(1000 * seconds), ...options });
}
