// Opens an authorization URL in Chromium, and agrees as a person would.
const { execSync } = require("node:child_process");
const { chromium } = require("playwright-core");

async function main(url) {
  const browser = await chromium.launch({ executablePath: execSync("command -v chromium").toString().trim() });
  try {
    const page = await browser.newPage();
    await page.goto(url);
    await page.getByRole("button", { name: "Agree" }).click();
    await page.waitForURL(/callback/);
  } finally {
    await browser.close();
  }
}

main(process.argv[2]);
