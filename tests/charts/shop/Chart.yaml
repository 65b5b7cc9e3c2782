apiVersion: v2
name: shop
description: A test chart with RBAC, a CRD, a Secret and hooks
version: 1.0.0
