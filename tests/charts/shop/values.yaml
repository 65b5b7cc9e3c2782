# Changes every object, so that an upgrade has to patch each one.
colour: red
password: not-a-real-password
# Turning it off makes an upgrade drop an object.
banner: true
# Off, together with --skip-crds, the chart stays within its namespace.
offer: true
