// What page_test.cpp does to a page, as a reader would, and reads back from it. It runs before the page's own
// scripts, so that it sees their errors.
"use strict";

const driver = {
  errors: [],
  all: (selector) => [...document.querySelectorAll(selector)],
  one: (selector) => document.querySelector(selector),
  texts: (selector) => driver.all(selector).map((node) => node.textContent),
  text: (selector) => driver.one(selector).textContent,

  // At a point of the element, on whatever lies on top there.
  point(type, node, x = 0.5, y = 0.5) {
    node.scrollIntoView({ block: "nearest" });
    const box = node.getBoundingClientRect();
    const place = { clientX: box.left + x * box.width, clientY: box.top + y * box.height, bubbles: true, cancelable: true };
    document.elementFromPoint(place.clientX, place.clientY).dispatchEvent(new MouseEvent(type, place));
  },
  click(selector, start = "") {
    driver.point("click", driver.all(selector).find((node) => node.textContent.startsWith(start)));
  },
  type(selector, text) {
    driver.one(selector).value = text;
    driver.one(selector).dispatchEvent(new Event("input"));
  },
  press: (selector, key) => driver.one(selector).dispatchEvent(new KeyboardEvent("keydown", { key })),
  scrollTo(top) {
    driver.one("#list").scrollTop = top;
    driver.one("#list").dispatchEvent(new Event("scroll"));
  },

  // Runs the steps, and leaves what they noted in place of the page, in hexadecimal so that nothing is escaped.
  run(steps) {
    const seen = {};
    try {
      steps(seen, driver);
    } catch (error) {
      driver.errors.push(error.stack);
    }
    const bytes = new TextEncoder().encode(JSON.stringify({ ...seen, errors: driver.errors }));
    document.documentElement.textContent = `seen:${[...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("")}:`;
  },
};

addEventListener("error", (event) => driver.errors.push(event.error?.stack ?? event.message));
addEventListener("securitypolicyviolation", (event) => driver.errors.push(`it asked for ${event.blockedURI}`));
