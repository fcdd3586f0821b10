# Add policies and keys here: the running gateway takes the change.
state: redis://:${REDIS_PASSWORD}@redis:6379/0
state_secret: ${TIDEGATE_STATE_SECRET}
admin_token: ${TIDEGATE_ADMIN_TOKEN}
