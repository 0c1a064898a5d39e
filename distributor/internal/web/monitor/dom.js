// Builds the page. Nothing here parses markup, so names and payloads stay text.

/** @typedef {Node | string} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {NoInfer<Partial<HTMLElementTagNameMap[Tag]>>} properties
 * @param {Child[]} children
 * @returns {NoInfer<HTMLElementTagNameMap[Tag]>}
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.map((child) => (typeof child === "string" ? visible(child) : child)));
  return made;
}

/** Spells out the characters that would hide, or reorder the text around them. @param {string} text */
export function visible(text) {
  return text.replace(/(?!\n)[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** Leaves text that has not changed alone, and so selected. @param {HTMLElement} target @param {string} text @param {string} [className] */
export function setText(target, text, className) {
  if (target.textContent !== visible(text)) target.textContent = visible(text);
  if (className !== undefined) target.className = className;
}

/** @param {string} title @param {Child[]} controls @param {Child[]} children */
export function panel(title, controls, ...children) {
  return element("section", {}, element("div", { className: "bar" }, element("h2", {}, title), ...controls), ...children);
}

/** @param {string[]} labels */
export function tiles(labels) {
  const values = labels.map(() => element("b", {}, "–"));
  const node = element("div", { className: "tiles" }, ...labels.map((label, i) => element("div", { className: "tile" }, element("span", {}, label), values[i])));
  const show = (/** @type {string[]} */ texts) => {
    for (const [i, text] of texts.entries()) setText(values[i], text);
  };
  return { node, show };
}

/** A line for the outcome of what the user does. */
export function notice() {
  const node = element("p", { role: "status" });
  /** @param {() => Promise<string | void>} action */
  const attempt = async (action) => {
    try {
      setText(node, (await action()) ?? "", "good");
    } catch (error) {
      setText(node, messageOf(error), "bad");
    }
  };
  return { node, attempt };
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {string} label @param {Partial<HTMLInputElement>} properties */
export function input(label, properties = {}) {
  return element("input", { ariaLabel: label, placeholder: label, autocomplete: "off", spellcheck: false, ...properties });
}

/** @param {() => void} submit @param {Child[]} children */
export function form(submit, ...children) {
  const node = element("form", { className: "bar" }, ...children);
  node.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  return node;
}

/** @param {string} label @param {() => void} onclick */
export function button(label, onclick) {
  return element("button", { type: "button", onclick }, label);
}

/** Returns the address of a view. @param {string[]} parts */
export function route(...parts) {
  return `#/${parts.map(encodeURIComponent).join("/")}`;
}
