"""The device agent: it runs compiled programs on phones over adb."""
