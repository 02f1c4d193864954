// Every call that the page makes to the server.

const UNREACHABLE = "Inglenook is not running. Start it again; what you typed is still here.";

export function call(method, path, body) {
  const json = JSON.stringify(body, (_, value) => value?.toWellFormed?.() ?? value);
  return ask(path, { method, headers: { "Content-Type": "application/json" }, body: json });
}

export function upload(path, file, query = {}) {
  const named = new URLSearchParams({ name: file.name, ...query });
  return sendBytes(`${path}?${named}`, file).catch((error) => {
    // What is too large is refused unread, so that message alone has no name in it.
    if (error.status === 413) error.message = `${file.name}: ${error.message}`;
    throw error;
  });
}

export function sendBytes(path, body) {
  return ask(path, { method: "POST", body });
}

export function download(path) {
  Object.assign(document.createElement("a"), { href: address(path), download: "" }).click();
}

export function address(path) {
  return new URL(`../${path}`, import.meta.url).href;
}

async function ask(path, request) {
  let response;
  try {
    response = await fetch(address(path), request);
  } catch {
    throw new Error(UNREACHABLE);
  }
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  const message = answer?.error?.message ?? "Inglenook failed. Its terminal says why.";
  throw Object.assign(new Error(message), { status: response.status });
}

// Follows a reply until it is done or the line drops. Returns a function that stops following.
// A browser allows six connections, so a hidden tab gives up its own; `onUpdate` is told when the
// reply is then sent from its start again.
export function follow(path, onUpdate, onEnd) {
  let source;
  const connect = () => {
    source?.close();
    if (document.hidden) return;
    let restart = true;
    source = new EventSource(address(path));
    source.onmessage = (event) => {
      const update = { ...JSON.parse(event.data), restart };
      restart = false;
      if (update.done) end(update);
      else onUpdate(update);
    };
    source.onerror = () => end({ problem: UNREACHABLE });
  };
  const stop = () => {
    source?.close();
    document.removeEventListener("visibilitychange", connect);
  };
  const end = (last) => {
    stop();
    onEnd(last);
  };
  document.addEventListener("visibilitychange", connect);
  connect();
  return stop;
}
