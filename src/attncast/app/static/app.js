// Connects each page's elements. The server renders all content and text.
import { drawCharts } from "./charts.js";
import { connectGrid } from "./grid.js";
import { post, request, showError } from "./requests.js";

const POLL_INTERVAL = 100; // milliseconds
const MAX_SEARCH_RESULTS = 24;

function connect(selector, connectElement) {
  document.querySelectorAll(selector).forEach(connectElement);
}

connect("[data-language]", (button) => {
  button.onclick = () => {
    document.cookie = `attncast-language=${button.dataset.language}; path=/; max-age=31536000; samesite=strict`;
    location.reload();
  };
});

connect("form[method=post]", (form) => {
  form.onsubmit = (event) => {
    event.preventDefault();
    post(form, form.action, new URLSearchParams(new FormData(form)));
  };
});

connect("#start", (section) => {
  const [input, cells] = [section.querySelector("[type=file]"), section.querySelector("textarea")];
  const upload = (blob) => {
    if (blob.size > section.dataset.maxBytes) showError(section, section.dataset.sizeMessage);
    else post(section, `/data?${new URLSearchParams({ name: blob.name ?? "" })}`, blob);
  };
  const uploadTransfer = (event, transfer) => {
    event.preventDefault();
    const blob = transfer.getData("text/plain") && event.type === "paste" ? null : transfer.files[0];
    upload(blob ?? new Blob([transfer.getData("text/plain")]));
  };
  input.onchange = () => {
    upload(input.files[0]);
    input.value = "";
  };
  cells.form.onsubmit = (event) => {
    event.preventDefault();
    upload(new Blob([cells.value]));
  };
  document.onpaste = (event) => void (event.target === cells || uploadTransfer(event, event.clipboardData));
  document.ondragover = document.ondragleave = document.ondrop = (event) => {
    event.preventDefault();
    section.classList.toggle("dragging", event.type === "dragover");
    if (event.type === "drop") uploadTransfer(event, event.dataTransfer);
  };
});

connect("#horizon", (fieldset) => {
  const [count, unit, horizon] = fieldset.elements;
  fieldset.oninput = () => {
    count.max = Math.floor(fieldset.dataset.max / unit.value);
    horizon.value = count.value * unit.value;
  };
  addEventListener("pageshow", fieldset.oninput); // the Back button restores only the visible fields
});

connect("#countries", (select) => {
  const { lang } = document.documentElement;
  const [names, options] = [new Intl.DisplayNames(lang, { type: "region" }), [...select.options].slice(1)];
  const { value } = select;
  for (const option of options) option.text = names.of(option.value);
  select.append(...options.sort((first, second) => first.text.localeCompare(second.text, lang)));
  select.value = value;
});

connect("search", (search) => {
  const [input, list, note, script] = search.children;
  const series = JSON.parse(script.textContent);
  const buildItem = ([index, name]) => {
    const url = new URL(search.dataset.url, location);
    url.searchParams.set("series", index);
    const link = Object.assign(document.createElement("a"), { href: url, textContent: name });
    link.ariaCurrent = String(index) === search.dataset.selected;
    const item = document.createElement("li");
    item.append(link);
    return item;
  };
  input.oninput = () => {
    const query = input.value.trim().toLowerCase();
    const matches = series.filter(([, name]) => name.toLowerCase().includes(query));
    if (query) matches.sort(([, first], [, second]) => first.length - second.length); // an exact match comes first
    list.replaceChildren(...matches.slice(0, MAX_SEARCH_RESULTS).map(buildItem));
    note.hidden = matches.length > 0;
  };
  input.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) list.querySelector("a")?.click();
  };
  input.oninput();
});

connect("progress", async (bar) => {
  while (true) {
    const status = await (await request(bar.closest("form"), bar.dataset.url))?.json();
    if (!status) return;
    if (status.done) return location.reload();
    bar.value = status.fraction;
    bar.nextElementSibling.textContent = `${Math.floor(100 * status.fraction)}%`;
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL));
  }
});

connect("[data-copy]", (button) => {
  const label = button.textContent;
  button.onblur = () => (button.textContent = label);
  button.onclick = async () => {
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = button.dataset.copy;
  };
});

connect("table.grid", connectGrid);

async function loadFragment(form) {
  const fragment = form.querySelector(".fragment");
  const buildUrl = () => `${form.action}?${new URLSearchParams(new FormData(form))}`;
  const url = buildUrl();
  fragment.ariaBusy = true;
  const html = await (await request(form, url))?.text();
  if (url !== buildUrl()) return; // a later choice has its own request
  fragment.innerHTML = html ?? "";
  await drawCharts(fragment);
  fragment.ariaBusy = false;
}

const fragmentForms = document.querySelectorAll("[data-fragment]");
for (const form of fragmentForms) form.onchange = () => loadFragment(form);
await drawCharts(document);
for (const form of fragmentForms) await loadFragment(form); // in page order, after the forecast is visible
