// The connection to the server, and the state that it last sent.

import { select, showMessage } from "./dom.js";

const DISCONNECTED = "The server does not respond, so nothing more is saved. Run reid review again and open its new URL.";
const listeners = [];
let isBusy = false;

export let state = null;

/** Registers `listener`, which is awaited after each change of `state`. */
export const subscribe = (listener) => listeners.push(listener);

/** Returns the JSON response of `path`, or null after showing that the server cannot be reached. */
export async function fetchJson(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => null);
  if (response?.ok) return response.json();
  showWarning(DISCONNECTED);
  return null;
}

/** Loads the state, and redraws the page if it has changed. */
export async function refreshState() {
  const latest = await fetchJson("state");
  if (latest && JSON.stringify(latest) !== JSON.stringify(state)) await setState(latest);
}

/**
 * Sends `action` and returns whether it was saved. `onSaved` runs before the page is redrawn.
 * Input is ignored until the result is on screen, so that a key press never applies to something unseen.
 */
export async function perform(action, onSaved) {
  if (isBusy) return false;
  setBusy(true);
  try {
    const body = JSON.stringify({ revision: state.revision, ...action });
    const result = await fetchJson("actions", { method: "POST", body });
    if (!result) return false;
    if (result.error) {
      if (result.is_stale) await refreshState();
      showMessage(result.error, true);
      return false;
    }
    onSaved?.();
    await setState(result.state);
    showMessage(result.summary);
    return true;
  } finally {
    setBusy(false);
  }
}

async function setState(latest) {
  state = latest;
  showWarning(state.warnings.join(" "));
  await Promise.all(listeners.map((listener) => listener()));
}

function setBusy(value) {
  isBusy = value;
  document.body.ariaBusy = value;
}

function showWarning(text) {
  Object.assign(select("#warning"), { textContent: text, hidden: !text });
}
