// Requests on behalf of a part of the page, whose alert shows any error.

export function showError(element, message) {
  element.closest(":has(.alert)").querySelector(".alert").textContent = message;
}

/** Returns the response, or undefined after an error. */
export async function request(element, url, options) {
  try {
    const response = await fetch(url, options);
    const isJson = response.headers.get("content-type") === "application/json";
    const message = isJson ? (await response.clone().json()).detail?.[0].msg : response.ok ? "" : await response.text();
    showError(element, message ?? "");
    return message ? undefined : response;
  } catch {
    showError(element, document.body.dataset.offlineMessage);
  }
}

/** Posts `body`, and opens the location in the response. */
export async function post(element, url, body) {
  if (element.ariaBusy === "true") return;
  element.ariaBusy = true;
  const response = await request(element, url, { method: "POST", body });
  if (response) location.assign((await response.json()).location);
  else element.ariaBusy = false;
}

// A page from the back-forward cache would otherwise stay busy.
addEventListener("pageshow", (event) => event.persisted && location.reload());
