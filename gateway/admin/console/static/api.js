// The admin API, and the token that opens it.

const TOKEN = "tidegate-token";
const TIMEOUT_MS = 60_000;

export const session = new EventTarget();
export const hasToken = () => TOKEN in sessionStorage;
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token.trim());
export const forgetToken = () => sessionStorage.removeItem(TOKEN);

export const get = (path, query = {}) => send(`${path}?${toQuery(query)}`, {});
export const post = (path, body) => send(path, { method: "POST", body: JSON.stringify(body) });

export function toQuery(values) {
  return new URLSearchParams(Object.entries(values).filter(([, value]) => (value ?? "") !== ""));
}

async function send(path, options) {
  // A character that no header can carry is in no token, so the gateway is left to say no.
  const token = (sessionStorage.getItem(TOKEN) ?? "").replace(/[^ -~]/g, "?");
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  let response;
  try {
    response = await fetch(`../admin/${path}`, { ...options, headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
  } catch {
    throw new Error("The gateway does not answer. Check that it is running.");
  }
  if (response.status === 401) {
    session.dispatchEvent(new Event("refused"));
    throw new Error("The gateway does not accept this token.");
  }
  const answer = await response.json().catch(() => null);
  if (!response.ok || !answer) throw new Error(answer?.detail ?? `The answer was HTTP ${response.status}.`);
  return answer;
}
