// Elements are built from nodes and text, never from markup, so that captions stay text.

import { prefixed } from "./api.js";

export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if ((key === "href" || key === "src") && value?.startsWith?.("/")) element.setAttribute(key, prefixed(value));
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const empty = (title, ...more) => h("div.empty", {}, h("h2", {}, title), more);

export function failure(error, retry) {
  const again = retry && h("button", { onclick: retry }, "Try again");
  return h("div.empty", { role: "alert" }, h("h2", {}, "That did not work"), h("p", {}, error.message), again);
}

export function choice(label, options, chosen, onchange) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("select", { "aria-label": label, onchange: (event) => onchange(event.target.value) }, items);
}

export function onSubmit(action) {
  return (event) => {
    event.preventDefault();
    return action(new FormData(event.target), event.target);
  };
}

let hiding;
export function toast(...children) {
  const box = fill(document.getElementById("toast"), children);
  box.togglePopover(false); // so that it comes up above an open dialog
  box.togglePopover(true);
  clearTimeout(hiding);
  hiding = setTimeout(() => box.togglePopover(false), 6000);
}

export const isTyping = (event) => event.target.matches?.("input:not([type=checkbox]), textarea, select");
export const isPlain = (event) => !(event.ctrlKey || event.metaKey || event.altKey);
