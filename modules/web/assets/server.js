// Every call that the page makes to the server.

const UNREACHABLE = "Inglenook is not running. Start it again; what you typed is still here.";

export async function call(method, path, body) {
  let response;
  try {
    response = await fetch(`/ui/${path}`, {
      method,
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body, (_, value) => value?.toWellFormed?.() ?? value),
    });
  } catch {
    throw new Error(UNREACHABLE);
  }
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  const message = answer?.error?.message ?? "Inglenook failed. Its terminal says why.";
  throw Object.assign(new Error(message), { status: response.status });
}

// Follows a reply until it is done or the line drops. Returns a function that stops following.
export function follow(path, onUpdate, onEnd) {
  const source = new EventSource(`/ui/${path}`);
  const end = (last) => {
    source.close();
    onEnd(last);
  };
  source.onmessage = (event) => {
    const update = JSON.parse(event.data);
    if (update.done) end(update);
    else onUpdate(update);
  };
  source.onerror = () => end({ problem: UNREACHABLE });
  return () => source.close();
}
