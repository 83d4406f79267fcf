// @ts-check
// Loads the page's modules. Chromium on the node drops requests whenever a pod's network link appears,
// and asks for a module that has failed only after a reload.

import("./main.js").catch((error) => {
  if (!(error instanceof TypeError)) throw error;
  setTimeout(() => location.reload(), 500);
});
